! expect: out-of-bounds
! subject: f%u
! llvm: 22
! severity: error
! notes: the directive names `f%u(1:4,1:8)`; the array holds `f%u(1:4,0:7)`
! why: The section runs one row past the bounds of a component.
module fields
  type state
    real(8), allocatable :: u(:,:)
  end type
  type(state) :: f
end module
program edge
  use fields
  implicit none
  integer :: n
  n = 8
  allocate(f%u(4, 0:n-1))
  f%u = 0
  !$omp target data map(to: f%u(:, 1:n)) ! HERE
  !$omp end target data
end program
