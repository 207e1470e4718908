! Stands in for the module of an MPI that another compiler built, which flang cannot read.
! Any routine can be called. Those below can also be named after `only`.
module mpi
  implicit none
  include 'mpif.h'
  external :: mpi_init, mpi_init_thread, mpi_initialized, mpi_finalize, mpi_finalized, mpi_abort
  external :: mpi_get_processor_name, mpi_error_string, mpi_get_count, mpi_get_address
  external :: mpi_comm_rank, mpi_comm_size, mpi_comm_dup, mpi_comm_free, mpi_comm_create
  external :: mpi_comm_split, mpi_comm_split_type, mpi_comm_group, mpi_group_incl, mpi_group_free
  external :: mpi_dims_create, mpi_cart_create, mpi_cart_shift, mpi_cart_coords, mpi_cart_rank
  external :: mpi_cart_get, mpi_cart_sub
  external :: mpi_send, mpi_ssend, mpi_recv, mpi_sendrecv, mpi_sendrecv_replace, mpi_probe, mpi_iprobe
  external :: mpi_isend, mpi_issend, mpi_irecv, mpi_send_init, mpi_recv_init, mpi_start, mpi_startall
  external :: mpi_wait, mpi_waitall, mpi_waitany, mpi_test, mpi_testall, mpi_request_free
  external :: mpi_barrier, mpi_bcast, mpi_reduce, mpi_allreduce, mpi_iallreduce, mpi_scan, mpi_exscan
  external :: mpi_gather, mpi_gatherv, mpi_allgather, mpi_allgatherv, mpi_scatter, mpi_scatterv
  external :: mpi_alltoall, mpi_alltoallv, mpi_alltoallw, mpi_pack, mpi_unpack
  external :: mpi_type_contiguous, mpi_type_vector, mpi_type_create_subarray, mpi_type_create_struct
  external :: mpi_type_commit, mpi_type_free, mpi_type_size
end module
