-- An expression for what a column of {type} stores for {:text}. Unlike a cast, this never truncates.
(SELECT {read} FROM json_to_record(json_build_object('parsed', CAST({:text} AS text))) AS r (parsed {type}))
