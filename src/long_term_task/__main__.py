from long_term_task._client import main

main()
