! Coarrays, which OpenCoarrays turns into one-sided MPI.
program coarrays
  implicit none
  integer :: mine[*], total
  mine = 10 * this_image()
  sync all
  total = mine[modulo(this_image(), num_images()) + 1] * this_image()
  call co_sum(total)
  if (this_image() == 1) print '(a, i0)', 'found ', total
end program
