"""ECCoT: topics, the teacher's chains, the filters, and the student's training set."""
