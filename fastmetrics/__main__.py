from fastmetrics._cli.main import main

raise SystemExit(main())
