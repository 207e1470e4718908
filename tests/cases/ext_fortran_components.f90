! expect: extension
! subject: f
! llvm: 22
! severity: error
! help: map `f%u, f%v` together
! why: One component is entered by itself, and a kernel then needs two.
program step
  implicit none
  type state
    real(8), allocatable :: u(:), v(:)
  end type
  type(state) :: f
  allocate(f%u(8), f%v(8))
  f%u = 1
  !$omp target enter data map(to: f%u)
  !$omp target map(tofrom: f%u, f%v) ! HERE
  f%v(1) = f%u(1)
  !$omp end target
end program
