-- An expression for what a column of {type} stores for {:text}.
CAST(CAST({:text} AS {type}) AS CHAR)
