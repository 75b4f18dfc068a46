rules:
  - id: LAPSED
    name: Cover had ended
    conditions: loss.date > policy.end
    conclusion: The loss happened after the policy ended, so it is not covered.
    evidence: period of cover
    action: Deny            # one of the case's choices, so the arbiter can give no other

  - id: FLOOD
    name: Flood without the rider
    conditions:
      - loss.cause == "flood"
      - not policy.flood_rider
    conclusion: Flood is excluded unless the flood rider was bought.
    evidence: flood rider
    action: Deny

  - id: LATE
    name: Reported late
    conditions: claim.date - loss.date > 60
    conclusion: The claim came more than 60 days after the loss, so it needs a good reason for the delay.
    evidence: 60 days

  - id: LARGE
    name: Large claim
    conditions: claim.amount > 25000
    conclusion: A claim over 25,000 needs a senior adjuster's signature.
    evidence: senior adjuster
    action: escalate        # always goes to a person
