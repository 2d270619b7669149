! Heat spreads round a ring of ranks that swap halos, and none of it is lost.
program heat
    use mpi
    implicit none
    integer, parameter :: width = 32768, rows = 4, steps = 16
    double precision, save :: grid(width, 0:rows + 1)
    double precision :: here, everywhere
    integer :: rank, ranks, up, down, step, error

    call MPI_Init(error)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
    up = modulo(rank - 1, ranks)
    down = modulo(rank + 1, ranks)
    grid = merge(1, 0, rank == 0)

    do step = 1, steps
        call shift(rows, down, 0, up)
        call shift(1, up, rows + 1, down)
        grid(:, 1:rows) = (grid(:, 0:rows - 1) + 2 * grid(:, 1:rows) + grid(:, 2:rows + 1)) / 4
    end do

    here = sum(grid(:, 1:rows))
    call MPI_Allreduce(here, everywhere, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
    if (rank == 0) print '(i0, " of ", i0)', nint(here), nint(everywhere)
    call MPI_Finalize(error)

contains

    subroutine shift(edge, to, halo, from)
        integer, intent(in) :: edge, to, halo, from
        call MPI_Sendrecv(grid(:, edge), width, MPI_DOUBLE_PRECISION, to, 0, &
                          grid(:, halo), width, MPI_DOUBLE_PRECISION, from, 0, &
                          MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
    end subroutine
end program
