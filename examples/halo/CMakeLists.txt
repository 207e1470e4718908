cmake_minimum_required(VERSION 3.24)
project(halo C Fortran)
find_package(MPI REQUIRED)
find_package(OpenMP REQUIRED)

add_executable(halo halo.f90 show.c)
target_compile_options(halo PRIVATE -O2 --offload-arch=sm_90)
target_link_options(halo PRIVATE -fopenmp --offload-arch=sm_90)
target_link_libraries(halo MPI::MPI_Fortran OpenMP::OpenMP_Fortran)

enable_testing()
add_test(NAME one_rank COMMAND halo)
add_test(NAME two_ranks COMMAND ${MPIEXEC_EXECUTABLE} -n 2 $<TARGET_FILE:halo>)
