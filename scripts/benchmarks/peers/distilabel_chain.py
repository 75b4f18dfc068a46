"""Three chained calls a case through distilabel. Arguments: URL, cases, calls in flight, a scratch folder."""

import sys

from distilabel.models import OpenAILLM
from distilabel.pipeline import Pipeline
from distilabel.steps import LoadDataFromDicts
from distilabel.steps.tasks import TextGeneration

if __name__ == "__main__":
    url, cases, in_flight, scratch = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]
    # Each step is a process that sends one whole batch at once, and the three overlap.
    batch = -(-in_flight // 3)
    with Pipeline(name="chain", cache_dir=scratch) as pipeline:
        step = LoadDataFromDicts(data=[{"question": f"What is {a} + 5?"} for a in range(cases)], batch_size=batch)
        shown = ["question"]
        for role in ("solver", "reviewer", "arbiter"):
            step = step >> TextGeneration(
                name=role,
                llm=OpenAILLM(model="gpt-4o-mini", base_url=url, api_key="none"),
                system_prompt=f"You are the {role}.",
                template="\n".join(f"{{{{ {column} }}}}" for column in shown),
                columns=list(shown),
                output_mappings={"generation": role},
                input_batch_size=batch,
            )
            shown.append(role)
    assert len(pipeline.run()["default"]["train"]) == cases
