"""Native programs and libraries: ELF, PE, Mach-O and raw firmware."""
