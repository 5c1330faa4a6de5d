"""The scan engine, adapted to GPUs and TPUs."""
