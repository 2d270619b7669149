! Adds up squares with OpenMP or with OpenACC, whichever is turned on. It prints the sum, and where.
!
! With an argument it forgets the reduction.

program squares
#ifdef _OPENACC
  use openacc
#else
  use omp_lib
#endif
  implicit none
  integer :: i
  real(8) :: numbers(1000), total
  logical :: on_host

  numbers = [(i, i = 1, size(numbers))]
  total = 0
  on_host = .true.

  if (command_argument_count() > 0) then
    !$omp target teams distribute parallel do map(to: numbers) map(tofrom: total)
    !$acc parallel loop gang num_gangs(4) copyin(numbers) copy(total)
    do i = 1, size(numbers)
      total = total + numbers(i)
    end do
    stop
  end if

  !$omp target teams distribute parallel do map(to: numbers) reduction(+: total)
  !$acc parallel loop copyin(numbers) reduction(+: total)
  do i = 1, size(numbers)
    total = total + numbers(i)**2
  end do

  !$omp target map(from: on_host)
  !$acc parallel num_gangs(1) copyout(on_host)
#ifdef _OPENACC
  on_host = acc_on_device(acc_device_host)
#else
  on_host = omp_is_initial_device()
#endif
  call show(total)
  !$acc end parallel
  !$omp end target

  print '(2a)', 'on the ', trim(merge('host', 'GPU ', on_host))

contains

  ! GCC 12 crashes on a `print` that is directly in an OpenACC region, or is inlined into one.
  subroutine show(value)
    real(8), value :: value
    !$omp declare target
    !$acc routine seq
    print '(a, i0)', 'the device prints ', int(value)
  end subroutine
end program
