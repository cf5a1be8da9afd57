"""A chain of bonded particles. The water box of the benchmark crashes PoCL 3.1."""

import openmm

system, bonds = openmm.System(), openmm.HarmonicBondForce()
for index in range(100):
    system.addParticle(12)
    if index:
        bonds.addBond(index - 1, index, 0.1, 1000)
system.addForce(bonds)
integrator = openmm.VerletIntegrator(0.001)
context = openmm.Context(system, integrator, openmm.Platform.getPlatformByName("OpenCL"))
context.setPositions([(0.11 * index, 0, 0) for index in range(100)])
integrator.step(500)
print(context.getState(energy=True).getPotentialEnergy())
