# Only the 2.5 Flash models can stop thinking. https://ai.google.dev/gemini-api/docs/openai
name: gemini-2.5-flash
base_url: https://generativelanguage.googleapis.com/v1beta/openai
api_key_env: GEMINI_API_KEY
max_spend: 2000000
think_off: [{ reasoning_effort: none }, { reasoning_effort: minimal }, { reasoning_effort: low }]
think_on: [{ reasoning_effort: medium }, {}]
think_effort: [{ reasoning_effort: "{effort}" }]
