-- The shapes of the pending changes of one capture, other than the capture's own shape.
SELECT DISTINCT shape FROM {log} WHERE capture = {capture} AND seq > 0 AND shape IS NOT NULL
