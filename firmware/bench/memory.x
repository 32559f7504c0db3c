INCLUDE ../cortex-m/memory.x
