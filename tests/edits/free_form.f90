program free_form
  implicit none
  type grid
    real(8), allocatable :: u(:), v(:)
  end type
  type(grid) :: g
  real(8), allocatable :: a(:), b(:), c(:)
  real(8) :: table(256)
  integer :: i
  allocate(a(256), b(256), c(256), g%u(256), g%v(256))
  a = 2; b = 1; c = 0; table = 3; g%u = 4; g%v = 0
  !$OMP TARGET TEAMS DISTRIBUTE PARALLEL DO & ! map(a)
  ! a comment between the lines
  !$OMP& MAP(TOFROM: A, B(1:256), &
  !$OMP              C)
  do i = 1, 256
    b(i) = b(i) + a(i)
    c(i) = table(i)
  end do
  !$omp target data map(g%u, g%v)
  !$omp target map(g%u, g%v)
  do i = 1, 256
    g%v(i) = g%u(i)
  end do
  !$omp end target
  !$omp end target data
  !$omp target enter data map(to: a)
  !$omp target map(b)
  b(1) = a(1)
  !$omp end target
  !$omp target exit data map(from: a)
  print *, sum(a), sum(b), sum(c), sum(g%v)
end program
=====
  !$OMP& MAP(TO: A) MAP(TOFROM: B(1:256)) &
  !$OMP              MAP(FROM: C) MAP(TO: table)
  !$omp target data map(to: g%u) map(from: g%v)
  !$omp target exit data map(release: a)
