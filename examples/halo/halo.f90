! Smooths a ring of cells that the ranks share. It sends its edge without fetching it from the device.
program halo
  use mpi
  implicit none
  interface
    subroutine show(total) bind(c)
      real(8), value :: total
    end subroutine
  end interface
  integer, parameter :: n = 64
  real(8) :: u(0:n), next(n), total
  integer :: rank, ranks, step, i, error

  call mpi_init(error)
  call mpi_comm_rank(mpi_comm_world, rank, error)
  call mpi_comm_size(mpi_comm_world, ranks, error)
  u = [(rank * n + i, i = 0, n)]

  !$omp target data map(tofrom: u) map(alloc: next)
  do step = 1, 10
    call mpi_sendrecv(u(n), 1, mpi_double_precision, mod(rank + 1, ranks), 0, &
                      u(0), 1, mpi_double_precision, mod(rank + ranks - 1, ranks), 0, &
                      mpi_comm_world, mpi_status_ignore, error)
    !$omp target update to(u(0:0))
    !$omp target teams distribute parallel do
    do i = 1, n
      next(i) = (u(i - 1) + u(i)) / 2
    end do
    !$omp target teams distribute parallel do
    do i = 1, n
      u(i) = next(i)
    end do
  end do
  !$omp end target data

  call mpi_reduce(sum(u(1:n)), total, 1, mpi_double_precision, mpi_sum, 0, mpi_comm_world, error)
  if (rank == 0) call show(total)
  call mpi_finalize(error)
end program
