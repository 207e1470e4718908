! expect: misaligned
! subject: storage
! llvm: 22
! gpu: yes
! why: An array section lies in a byte buffer that is mapped from an odd element.
program arena
  use iso_c_binding
  implicit none
  real(8), target :: storage(16)
  integer(1), pointer :: bytes(:)
  call c_f_pointer(c_loc(storage), bytes, [128])
  call outer(bytes)
contains
  subroutine outer(raw)
    integer(1) :: raw(128)
    integer(c_intptr_t) :: at
    !$omp target data map(tofrom: raw(4:128)) ! HERE
    !$omp target map(tofrom: storage(2:5)) map(from: at)
    at = loc(storage(2))
    !$omp end target
    !$omp end target data
    if (mod(at, 8) /= 0) stop 1
  end subroutine
end program
