! expect: unattached-pointer
! subject: tables::weights
! llvm: 22
! severity: error
! says: host memory
! help: map(tofrom: weights)
! edit: target update to(weights) => target enter data map(to: weights)
! why: An update sends the descriptor, with the host's address in it.
module tables
  real, allocatable :: weights(:)
  !$omp declare target(weights)
contains
  real function weight(i)
    !$omp declare target
    integer, value :: i
    weight = weights(i) ! ACCESS
  end function
end module

program lookup
  use tables
  real :: found
  allocate(weights(5))
  weights = 3
  !$omp target update to(weights)
  !$omp target map(from: found) ! HERE
  found = weight(2)
  !$omp end target
  if (found /= 3) stop 1
end program
