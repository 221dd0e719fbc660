"""Events inside something else: at --unwrap, in Connect's and Debezium's envelopes, or in a list."""
