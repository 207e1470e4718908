! expect: extension
! subject: u
! llvm: 22
! severity: error
! notes: this directive names `u(16:47)`; mapped are `u(0:31)`
! why: The kernel asks for more of an allocatable than was entered.
program sweep
  implicit none
  real(8), allocatable :: u(:)
  allocate(u(0:63))
  u = 0
  !$omp target enter data map(to: u(0:31))
  !$omp target map(tofrom: u(16:47)) ! HERE
  u(40) = 1
  !$omp end target
end program
