"""OpenMM's HIP platform against its own reference platform."""

import numpy as np
import openmm


def forces_in_a_salt(platform):
    positions = np.indices((6, 6, 6)).reshape(3, -1).T / 3
    positions += np.random.default_rng(0).random(positions.shape) / 20
    system, force = openmm.System(), openmm.NonbondedForce()
    force.setNonbondedMethod(force.PME)
    force.setCutoffDistance(0.9)
    for index in range(len(positions)):
        system.addParticle(16)
        force.addParticle((-1) ** index * 0.3, 0.2, 0.5)
    system.addForce(force)
    platform = openmm.Platform.getPlatformByName(platform)
    context = openmm.Context(system, openmm.VerletIntegrator(0.001), platform)
    context.setPositions(positions)
    forces = context.getState(getForces=True).getForces(asNumpy=True)
    return forces.value_in_unit(forces.unit)


def test_particle_mesh_ewald():
    ours, reference = forces_in_a_salt("HIP"), forces_in_a_salt("Reference")
    assert np.linalg.norm(ours - reference) < 1e-4 * np.linalg.norm(reference)
