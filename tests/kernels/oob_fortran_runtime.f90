! expect: out-of-bounds
! subject: heights
! llvm: 22
! severity: error
! says: `heights(9)`
! help: the map is too short
! edit: heights(1:8) => heights
! why: Fortran's runtime reads the array for the kernel.
program tallest
  implicit none
  real(8), allocatable :: heights(:)
  real(8) :: middle
  allocate(heights(12))
  heights = 2
  !$omp target map(to: heights(1:8)) map(from: middle) ! HERE
  middle = norm2(heights) ! ACCESS
  !$omp end target
  if (abs(middle**2 - 48) > 1e-6) stop 1
end program
