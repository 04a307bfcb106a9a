# Writes OUTPUT, a C file that embeds every file under DIRECTORY and defines FUNCTION, which HEADER
# declares.
file(GLOB_RECURSE paths RELATIVE "${DIRECTORY}" "${DIRECTORY}/*")
set(arrays "")
set(lookups "")
foreach(path IN LISTS paths)
  string(MAKE_C_IDENTIFIER "${path}" name)
  # ccache does not track #embed, so the hash makes the C file change with the embedded file.
  file(SHA1 "${DIRECTORY}/${path}" hash)
  string(APPEND arrays "static const unsigned char ${name}[] = {
#embed \"${DIRECTORY}/${path}\" suffix(,)
0};
/* SHA-1: ${hash} */\n")
  string(APPEND lookups
    "    if (strcmp(path, \"${path}\") == 0)\n        return (const char *)${name};\n")
endforeach()
file(WRITE "${OUTPUT}" "#include \"${HEADER}\"\n\n#include <string.h>\n\n${arrays}
const char *${FUNCTION}(const char *path)\n{\n${lookups}    return nullptr;\n}\n")
