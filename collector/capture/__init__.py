"""The only code that touches the host: probes, packing, `run`, and the fan-out to a cluster."""
