# The fake tools. None does any work: each gives the reply that the task at hand has for it.
tools:
  - name: search
    description: Searches the web and the company's wiki, and returns the best matches.
    parameters:
      type: object
      properties: {query: {type: string, description: What to look for.}}
      required: [query]
  - name: calculator
    description: Evaluates a whole arithmetic expression in one call.
    parameters:
      type: object
      properties: {expression: {type: string, description: "For example: (2 + 3) * 4"}}
      required: [expression]
  - name: database
    description: Fetches one record by its table and its id.
    parameters:
      type: object
      properties:
        table: {type: string, enum: [customers, products]}
        id: {type: string}
      required: [table, id]
  - name: weather
    description: Reports a city's weather now and its outlook for tomorrow.
    parameters:
      type: object
      properties: {city: {type: string}}
      required: [city]
  - name: summarizer
    description: Reduces a text to its topic and its sentiment.
    parameters:
      type: object
      properties: {text: {type: string}}
      required: [text]
  - name: code_execution
    description: Runs a Python program and returns what it prints.
    parameters:
      type: object
      properties: {code: {type: string}}
      required: [code]
