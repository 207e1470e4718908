! expect: out-of-bounds
! subject: u
! llvm: 22
! severity: error
! says: `u(-1,4)`, but only `u(-1:2,1:3)` is mapped
! help: the index is too large
! edit: j = 1, 4 => j = 1, 3
! why: Elements go by the declared bounds.
program edge
  implicit none
  real :: u(-1:2, 3)
  integer :: j
  u = 0
  !$omp target map(tofrom: u) ! HERE
  do j = 1, 4
    u(-1, j) = j ! ACCESS
  end do
  !$omp end target
  if (u(-1, 3) /= 3) stop 1
end program
