! expect: stale-on-device
! subject: u
! llvm: 22
! severity: warning
! fix: yes
! why: The allocatable array is present already, so the second map copies only its descriptor.
program stale
  implicit none
  real(8), allocatable :: u(:)
  real(8) :: seen
  allocate(u(16))
  u = 1
  !$omp target enter data map(to: u)
  u(3) = 5
  !$omp target map(to: u) map(from: seen) ! HERE
  seen = u(3)
  !$omp end target
  !$omp target exit data map(delete: u)
  if (seen /= 5) stop 1
end program
