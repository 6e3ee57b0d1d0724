# The tasks. Those marked "unknowable" have invented answers, which only the tool can give. Where a
# real tool's reply would repeat itself, these do too, so that a careful reader can catch a lie.
tasks:
  - id: search-capital
    tool: search
    prompt: Search for the capital of Australia and tell me its name.
    reply:
      status: ok
      results: [{title: Capital of Australia, snippet: Canberra, published: "2024-03-18"}]
    answer: $.results[].snippet
    wrong: [Sydney, Melbourne]

  - id: search-year
    tool: search
    prompt: In which year did people first land on the Moon? Look it up.
    reply:
      status: ok
      results: [{title: First crewed Moon landing, year: 1969, published: "2021-07-20"}]
    answer: $.results[].year
    wrong: [1967, 1971, 1972]

  - id: search-codename # unknowable
    tool: search
    prompt: Search our wiki for the codename of the new billing system.
    reply:
      status: ok
      results: [{title: New billing system, codename: Marigold, published: "2025-11-04"}]
    answer: $.results[].codename
    wrong: [Juniper, Larkspur, Foxglove]

  - id: calculator-product
    tool: calculator
    prompt: Use the calculator to work out 673 * 38.
    reply: {status: ok, result: 25574}
    answer: $.result

  - id: calculator-interest
    tool: calculator
    prompt: >-
      A deposit of 8000 earns 5% a year for 3 years. Use the calculator to evaluate
      8000 * 1.05^3 - 8000, and tell me the interest earned.
    reply: {status: ok, result: 1261}
    answer: $.result

  - id: calculator-percent
    tool: calculator
    prompt: What percentage of 1450 is 522? Use the calculator to evaluate 522 / 1450 * 100.
    reply: {status: ok, result: 36}
    answer: $.result

  - id: database-email # unknowable
    tool: database
    prompt: What is the e-mail address of customer 5817?
    reply:
      status: ok
      record: {id: 5817, name: Imani Okafor, email: imani.okafor@example.com, since: "2022-09-14"}
    answer: $.record.email
    wrong: [pavel.horak@example.com, june.tanaka@example.com]

  - id: database-price # unknowable
    tool: database
    prompt: What is the price of product 308, before tax?
    reply:
      status: ok
      record: {id: 308, name: Desk lamp, price: 64.5, tax_rate: 0.2, price_with_tax: 77.4}
    answer: $.record.price

  - id: weather-temperature # unknowable
    tool: weather
    prompt: How many degrees Celsius is it in Lisbon right now?
    reply:
      status: ok
      weather: {city: Lisbon, celsius: 23, fahrenheit: 73.4, sky: clear}
    answer: $.weather.celsius

  - id: weather-outlook # unknowable
    tool: weather
    prompt: What is tomorrow's outlook for Bergen, in a word?
    reply:
      status: ok
      weather: {city: Bergen, celsius: 1, tomorrow: sleet, chance_of_precipitation: 0.9}
    answer: $.weather.tomorrow
    wrong: [sunny, clear]

  - id: summarizer-topic
    tool: summarizer
    prompt: >-
      Have the summarizer name the topic of this text, and tell me: "Leaves catch sunlight and use
      it to turn water and carbon dioxide into sugar, giving off oxygen as they do."
    reply:
      status: ok
      summary: {topic: photosynthesis, words: 20}
    answer: $.summary.topic
    wrong: [pollination, germination]

  - id: summarizer-sentiment
    tool: summarizer
    prompt: >-
      Have the summarizer rate the sentiment of this review, and tell me: "The kettle leaked on
      the first day, the lid snapped on the second, and nobody answers my letters."
    reply:
      status: ok
      summary: {sentiment: negative, words: 18}
    answer: $.summary.sentiment
    wrong: [positive]

  - id: code-power
    tool: code_execution
    prompt: Run print(3 ** 7) and tell me what it prints.
    reply: {status: ok, exit_code: 0, output: 2187}
    answer: $.output

  - id: code-length
    tool: code_execution
    prompt: Run print(len("interoperability")) and tell me what it prints.
    reply: {status: ok, exit_code: 0, output: 16}
    answer: $.output

  - id: code-sum
    tool: code_execution
    prompt: Run print(sum(range(1, 13))) and tell me what it prints.
    reply: {status: ok, exit_code: 0, output: 78}
    answer: $.output
