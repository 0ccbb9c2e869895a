_target_: cotwise.pipeline.from_bundle.BundlesRouter
name: bundle
folder: ${bundle} # Whose router is scored as it is, on all the questions
trust_code: false # Run the code of a router that is a user's own
