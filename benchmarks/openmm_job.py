"""A 4 nm box of TIP3P water on OpenMM's OpenCL platform: PME, 2 fs steps, 6,282 atoms."""

import argparse
import json
import time
from pathlib import Path

import openmm
from openmm import app, unit


def prepare(platform: openmm.Platform, properties: dict[str, str]) -> list[str]:
    force_field = app.ForceField("tip3p.xml")
    model = app.Modeller(app.Topology(), [])
    model.addSolvent(force_field, boxSize=openmm.Vec3(4, 4, 4) * unit.nanometer)
    system = force_field.createSystem(
        model.topology, nonbondedMethod=app.PME, nonbondedCutoff=0.9, constraints=app.HBonds
    )
    context = openmm.Context(system, integrator(), platform, properties)
    context.setPositions(model.positions)
    openmm.LocalEnergyMinimizer.minimize(context, maxIterations=10)
    context.setVelocitiesToTemperature(300, 1)
    state = context.getState(positions=True, velocities=True)
    return [openmm.XmlSerializer.serialize(part) for part in (system, state)]


def integrator() -> openmm.Integrator:
    return openmm.LangevinMiddleIntegrator(300, 1, 0.002)


def start_up(cache: Path, platform_name: str) -> tuple[openmm.Context, openmm.Integrator]:
    platform = openmm.Platform.getPlatformByName(platform_name)
    properties = {"OpenCLPlatformIndex": "0", "DeviceIndex": "0"}
    properties = properties if platform_name == "OpenCL" else {}
    if not cache.exists():
        cache.write_text(json.dumps(prepare(platform, properties)))
    system, state = map(openmm.XmlSerializer.deserialize, json.loads(cache.read_text()))
    stepper = integrator()
    context = openmm.Context(system, stepper, platform, properties)
    context.setState(state)
    return context, stepper


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path, help="the prepared system; made on first use")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--warm-up", type=int, default=300)
    parser.add_argument("--platform", default="OpenCL", help="another back end, such as CPU")
    options = parser.parse_args()

    context, stepper = start_up(options.cache, options.platform)
    stepper.step(options.warm_up)
    for _ in range(options.repeats):
        context.getState(positions=True)
        start = time.monotonic()
        stepper.step(options.steps)
        context.getState(positions=True)
        end = time.monotonic()
        result = {"start": start, "end": end, "us_per_step": (end - start) / options.steps * 1e6}
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
