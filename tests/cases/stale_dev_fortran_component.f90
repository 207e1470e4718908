! expect: stale-on-device
! subject: f%u
! llvm: 22
! notes: starting in `f%u(2)`
! help: `!$omp target update to(f%u)`
! why: The host changes a component that a mapper sent and the kernel maps implicitly.
module fields
  type state
    integer :: n
    real(8), allocatable :: u(:), v(:)
  end type
end module
program step
  use fields
  implicit none
  type(state) :: f
  allocate(f%u(-1:6), f%v(8))
  f%u = 1
  f%v = 0
  !$omp target enter data map(to: f)
  f%u(2) = 5
  call advance(f)
  !$omp target exit data map(from: f)
  if (f%v(1) /= 5) stop 1
contains
  subroutine advance(f)
    type(state) :: f
    !$omp target ! HERE
    f%v(1) = f%u(2)
    !$omp end target
  end subroutine
end program
