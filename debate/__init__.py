"""Cases, turns, transcripts, prompts and protocols: what a debate is, apart from any model or store."""
