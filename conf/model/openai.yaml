name: gpt-4o-mini
base_url: https://api.openai.com/v1
api_key_env: OPENAI_API_KEY
max_spend: 2000000
# GPT-5.1 and later take "none", GPT-5 takes "minimal", and models that cannot think refuse the parameter.
think_off: [{ reasoning_effort: none }, { reasoning_effort: minimal }, {}]
think_on: [{ reasoning_effort: medium }, {}]
think_effort: [{ reasoning_effort: "{effort}" }]
