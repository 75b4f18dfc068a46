# The demo: recorded debates about invented drug labels. It needs no key.
workdir: runs/demo
cases: drug-labels.jsonl  # its debates come in with `moot import drug-labels.jsonl`
protocol: peer-review

curation:
  accept: checks

student:
  base: HuggingFaceTB/SmolLM2-135M-Instruct

training:
  later_rows: 160         # the reviewer and the arbiter learn from this many replies each, to save time on a CPU

engine:
  max_tokens: 96          # the recorded replies are one or two sentences

# Printed in the report and on the dataset card.
notes:
  - "The teacher is a recording: an untuned SmolLM2-360M-Instruct solved, and one large model wrote the reviews and rulings."
  - The drugs are invented, and no medical fact in these cases is real.
  - Test and training cases share the same four templates, so the scores say nothing about real questions.
  - No person reviewed the data. Turns were accepted by automatic checks.
