"""`python -m src.train`. Hands over to the installed package, so that no module loads twice."""

if __name__ == "__main__":
    from cotwise.pipeline.entry import main

    main(training=True)
