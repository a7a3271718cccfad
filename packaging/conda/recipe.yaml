# Packs files that are built already. `pack` sets the variables.
package:
  name: tutti
  version: ${{ env.get("VERSION") }}

build:
  script: cp -a "${{ env.get("FILES") }}/." "$PREFIX"
  # The tree finds its own parts wherever it is.
  dynamic_linking:
    binary_relocation: false

requirements:
  run:
    - __glibc >=${{ env.get("GLIBC") }}
    - libgcc
  # conda-forge's empty builds of these, for which Tutti then stands in.
  run_constraints:
    - mpich * external_*
    - openmpi * external_*

about:
  summary: MPI that also runs programs built for MPICH or Open MPI
  license: MIT
