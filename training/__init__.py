"""LoRA and QLoRA training of the students, through TRL and PEFT."""
