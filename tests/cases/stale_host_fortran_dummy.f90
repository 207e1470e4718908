! expect: stale-on-host
! subject: result
! llvm: 22
! notes: starting in `result(3)`
! help: !$omp
! fix: yes
! why: A dummy argument is mapped as an input, and the kernel writes it.
subroutine fill(result, n)
  implicit none
  integer :: n, i
  real(8) :: result(0:n)
  !$omp target teams distribute parallel do map(to: result) ! HERE
  do i = 3, n
    result(i) = i
  end do
end subroutine
program lose
  real(8) :: values(10)
  values = 0
  call fill(values, 9)
  if (values(10) /= 9) stop 1
end program
