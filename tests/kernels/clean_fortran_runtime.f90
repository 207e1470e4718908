! expect: clean
! llvm: 14 15 16 17 18 19 21 22
! why: Fortran's runtime assigns and reduces arrays for the kernel.
program whole
  implicit none
  real(8), allocatable :: a(:), b(:)
  real(8) :: total
  allocate(a(10), b(10))
  b = 1
  !$omp target map(from: a, total) map(to: b)
  a = b
  a(2:5) = b(1:4) * 2
  total = sum(a) + maxval(b) + dot_product(a, b) + norm2(b(1:4))
  !$omp end target
  if (total /= 31) stop 1
end program
