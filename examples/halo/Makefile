CC = mpicc
FC = mpifort
CFLAGS = -O2 -fopenmp -fopenmp-targets=nvptx64 -Xopenmp-target -march=sm_90
FFLAGS = -O2 -fopenmp --offload-arch=sm_90

halo: halo.f90 show.o
	$(FC) $(FFLAGS) $^ -o $@
