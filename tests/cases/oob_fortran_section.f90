! expect: out-of-bounds
! subject: grid
! llvm: 22
! severity: error
! why: The section's upper bound is past the array's.
program bounds
  implicit none
  real(8) :: grid(32)
  integer :: n
  n = 40
  !$omp target enter data map(alloc: grid(1:n)) ! HERE
  !$omp target
  !$omp end target
end program
