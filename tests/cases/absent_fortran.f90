! expect: not-present
! subject: u
! llvm: 22
! severity: error
! why: The array was never mapped.
program absent
  implicit none
  real(8) :: u(16)
  u = 1
  !$omp target map(present, alloc: u) ! HERE
  u(1) = 2
  !$omp end target
end program
