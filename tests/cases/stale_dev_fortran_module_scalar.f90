! expect: stale-on-device
! subject: physics::viscosity
! llvm: 22
! severity: warning
! why: The host sets a module variable that only a device routine reads.
module physics
  implicit none
  real(8) :: viscosity = 0
  !$omp declare target(viscosity)
contains
  real(8) function drag(speed)
    !$omp declare target
    real(8), intent(in) :: speed
    drag = viscosity * speed
  end function
end module
program flow
  use physics, only: drag, viscosity
  implicit none
  real(8) :: force(8)
  integer :: i
  viscosity = 2
  !$omp target teams distribute parallel do map(from: force) ! HERE
  do i = 1, 8
    force(i) = drag(real(i, 8))
  end do
  if (force(8) /= 16) stop 1
end program
