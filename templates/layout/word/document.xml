<?xml version="1.0" encoding="UTF-8" standalone="yes"?>
<w:document xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" xmlns:r="http://schemas.openxmlformats.org/officeDocument/2006/relationships">
  <w:body>
    <w:sectPr>
      <w:headerReference w:type="default" r:id="rId6"/>
      <w:footerReference w:type="default" r:id="rId5"/>
      <w:pgSz w:w="11906" w:h="16838"/>
      <w:pgMar w:top="1240" w:right="1253" w:bottom="1360" w:left="1253" w:header="600" w:footer="640" w:gutter="0"/>
    </w:sectPr>
  </w:body>
</w:document>
