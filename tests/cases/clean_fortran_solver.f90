! expect: clean
! subject: -
! llvm: 22
! why: Allocatable arrays stay mapped across kernels and updates, with their descriptors copied each time.
program solver
  implicit none
  real(8), allocatable :: u(:), v(:)
  integer :: step
  allocate(u(64), v(64))
  u = 1
  !$omp target enter data map(to: u) map(alloc: v)
  do step = 1, 3
    call relax(u, v)
    !$omp target update from(u)
  end do
  !$omp target exit data map(from: u, v)
  if (u(2) /= 8) stop 1
contains
  subroutine relax(a, b)
    real(8) :: a(:), b(:)
    integer :: i
    !$omp target
    do i = 1, 64
      b(i) = a(i)
      a(i) = 2 * b(i)
    end do
    !$omp end target
  end subroutine
end program
