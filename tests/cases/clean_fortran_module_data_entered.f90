! expect: clean
! subject: -
! llvm: 22
! why: The advice for a module allocatable, and for components that one kernel needs.
module tables
  implicit none
  real(8), allocatable :: weights(:)
  !$omp declare target(weights)
contains
  real(8) function first()
    !$omp declare target
    first = weights(1)
  end function
end module
program lookup
  use tables
  implicit none
  type state
    real(8), allocatable :: u(:), v(:)
  end type
  type(state) :: f
  allocate(weights(4), f%u(8), f%v(8), source=3d0)
  !$omp target enter data map(to: weights)
  !$omp target enter data map(to: f%u, f%v)
  !$omp target map(tofrom: f%u, f%v)
  f%v(1) = f%u(1) * first()
  !$omp end target
  !$omp target exit data map(from: f%u, f%v) map(release: weights)
  if (f%v(1) /= 9) stop 1
end program
