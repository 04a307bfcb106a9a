-- The statements that this session has run to change rows, including those of triggers and functions.
SHOW SESSION STATUS WHERE Variable_name IN ('Com_insert', 'Com_insert_select', 'Com_update', 'Com_update_multi',
                                            'Com_delete', 'Com_delete_multi', 'Com_replace', 'Com_replace_select')
