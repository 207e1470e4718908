! Heat spreads along a rod whose left end is switched on after the data has gone to the device.
module rod
  implicit none
  type state
    real(8), allocatable :: u(:), next(:)
  end type
  type(state) :: f
  real(8) :: rate = 0
  !$omp declare target(rate)
contains
  real(8) function relaxed(left, here, right)
    !$omp declare target
    real(8), intent(in) :: left, here, right
    relaxed = here + rate * (left - 2 * here + right)
  end function
end module

program heat
  use rod
  implicit none
  integer, parameter :: n = 64
  integer :: i, step
  allocate(f%u(0:n+1), f%next(0:n+1), source=0d0)
  !$omp target enter data map(to: f%u, f%next)
  f%u(0) = 100
  rate = 0.25
  do step = 1, 10
    !$omp target teams distribute parallel do
    do i = 1, n
      f%next(i) = relaxed(f%u(i-1), f%u(i), f%u(i+1))
    end do
    !$omp target teams distribute parallel do
    do i = 1, n
      f%u(i) = f%next(i)
    end do
  end do
  !$omp target exit data map(from: f%u, f%next)
  print '(a, f6.2)', 'u(1) =', f%u(1)
end program
