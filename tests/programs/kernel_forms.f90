! The forms of kernel that real codes use. Each stops with its own code if its answer is wrong.
module routines
  implicit none
  real(8) :: scale = 2
  !$omp declare target(scale)
contains
  real(8) function scaled(x)
    !$omp declare target
    real(8), intent(in) :: x
    scaled = scale * x
  end function

  subroutine add_up(total)
    real(8), intent(out) :: total
    integer :: i
    total = 0
    !$omp target teams distribute parallel do reduction(+:total) map(total)
    do i = 1, 100
      total = total + i
    end do
  end subroutine
end module

program forms
  use omp_lib
  use routines
  implicit none
  integer :: i, j, last, hits, bins(4)
  integer(8) :: long
  real(8) :: grid(8,6), line(100), sums(3), totals(4), total, most, own
  logical :: on_host, all_positive

  !$omp target teams distribute parallel do collapse(2) map(from: grid) private(own)
  do j = 1, 6
    do i = 1, 8
      own = scaled(real(i + j, 8))
      grid(i,j) = own
    end do
  end do
  if (sum(grid) /= 768) stop 1

  !$omp target teams loop collapse(2) map(grid)
  do j = 1, 6
    do i = 1, 8
      grid(i,j) = grid(i,j) - i - j
    end do
  end do
  if (sum(grid) /= 384) stop 2

  line = 1
  total = 0
  most = 0
  all_positive = .true.
  !$omp target teams distribute parallel do simd map(total, most, all_positive) &
  !$omp reduction(+:total) reduction(max:most) reduction(.and.:all_positive)
  do i = 1, 100
    total = total + line(i) * i
    most = max(most, line(i) * i)
    all_positive = all_positive .and. line(i) > 0
  end do
  if (total /= 5050 .or. most /= 100 .or. .not. all_positive) stop 3

  sums = 0
  !$omp target teams distribute parallel do reduction(+:sums) map(sums)
  do i = 1, 99
    sums(mod(i, 3) + 1) = sums(mod(i, 3) + 1) + 1
  end do
  if (any(sums /= 33)) stop 4

  bins = 0
  hits = 0
  !$omp target teams distribute parallel do map(bins, hits) private(last)
  do i = 1, 100
    !$omp atomic
    bins(mod(i, 4) + 1) = bins(mod(i, 4) + 1) + 1
    !$omp atomic capture
    hits = hits + 1
    last = hits
    !$omp end atomic
  end do
  if (any(bins /= 25) .or. hits /= 100) stop 5

  !$omp target teams distribute map(grid) private(own) num_teams(3)
  do j = 1, 6
    own = 0
    !$omp parallel do reduction(+:own)
    do i = 1, 8
      own = own + i
    end do
    grid(1,j) = own
  end do
  if (any(grid(1,:) /= 36)) stop 6

  hits = 0
  !$omp target parallel map(hits) num_threads(4)
  !$omp single
  hits = hits + 1
  !$omp end single
  !$omp barrier
  !$omp do schedule(dynamic, 3)
  do i = 1, 100
    !$omp critical
    hits = hits + 1
    !$omp end critical
  end do
  !$omp end target parallel
  if (hits /= 101) stop 7

  !$omp target teams distribute parallel do map(line) nowait
  do long = 100, 1, -3
    line(long) = 2
  end do
  !$omp taskwait
  if (sum(line) /= 134) stop 8

  !$omp target map(from: on_host)
  on_host = omp_is_initial_device()
  !$omp end target
  if (on_host) stop 9

  !$omp parallel do num_threads(4)
  do j = 1, 4
    call add_up(totals(j))
  end do
  if (any(totals /= 5050)) stop 10
end program
