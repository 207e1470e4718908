! expect: stale-on-device
! subject: tables::weights
! llvm: 22
! severity: warning
! help: `!$omp target enter data map(to: weights)`
! why: A device routine reads a module allocatable that was allocated only on the host.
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
  real(8) :: seen
  allocate(weights(4))
  weights = 3
  !$omp target map(from: seen) ! HERE
  seen = first()
  !$omp end target
  print *, seen
end program
